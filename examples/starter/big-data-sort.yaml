# GNU sort on a file of random lines. Debian packages: coreutils.
defaults:
  image: sort
  category: big-data
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - sh
    - -ec
    - |
      base64 /dev/urandom | head -c "$BYTES" >input
      LC_ALL=C sort --parallel="$WORKERS" -o output input
      rm input output

tasks:
  - {name: sort-1, params: {input_bytes: 1000000, workers: 2}, env: {BYTES: "1000000", WORKERS: "2"}}
  - {name: sort-2, params: {input_bytes: 1700000, workers: 4}, env: {BYTES: "1700000", WORKERS: "4"}}
  - {name: sort-3, params: {input_bytes: 2700000, workers: 8}, env: {BYTES: "2700000", WORKERS: "8"}}
  - {name: sort-4, params: {input_bytes: 4500000, workers: 2}, env: {BYTES: "4500000", WORKERS: "2"}}
  - {name: sort-5, params: {input_bytes: 7400000, workers: 1}, env: {BYTES: "7400000", WORKERS: "1"}}
  - {name: sort-6, params: {input_bytes: 12000000, workers: 1}, env: {BYTES: "12000000", WORKERS: "1"}}
  - {name: sort-7, params: {input_bytes: 20000000, workers: 8}, env: {BYTES: "20000000", WORKERS: "8"}}
  - {name: sort-8, params: {input_bytes: 33000000, workers: 1}, env: {BYTES: "33000000", WORKERS: "1"}}
  - {name: sort-9, params: {input_bytes: 55000000, workers: 4}, env: {BYTES: "55000000", WORKERS: "4"}}
  - {name: sort-10, params: {input_bytes: 91000000, workers: 4}, env: {BYTES: "91000000", WORKERS: "4"}}
  - {name: sort-11, params: {input_bytes: 150000000, workers: 2}, env: {BYTES: "150000000", WORKERS: "2"}}
