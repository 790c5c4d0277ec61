# Each worker counts the distinct lines of its part of a file. Debian packages: mawk.
defaults:
  image: word-count
  category: big-data
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - sh
    - -ec
    - |
      base64 /dev/urandom | head -c "$BYTES" >input
      split -n l/"$WORKERS" input part.
      ls part.* | xargs -n 1 -P "$WORKERS" mawk '{ seen[$0]++ } END { print length(seen) }'
      rm input part.*

tasks:
  - {name: word-count-1, params: {input_bytes: 1000000, workers: 8}, env: {BYTES: "1000000", WORKERS: "8"}}
  - {name: word-count-2, params: {input_bytes: 1500000, workers: 1}, env: {BYTES: "1500000", WORKERS: "1"}}
  - {name: word-count-3, params: {input_bytes: 2400000, workers: 4}, env: {BYTES: "2400000", WORKERS: "4"}}
  - {name: word-count-4, params: {input_bytes: 3700000, workers: 4}, env: {BYTES: "3700000", WORKERS: "4"}}
  - {name: word-count-5, params: {input_bytes: 5800000, workers: 1}, env: {BYTES: "5800000", WORKERS: "1"}}
  - {name: word-count-6, params: {input_bytes: 8900000, workers: 4}, env: {BYTES: "8900000", WORKERS: "4"}}
  - {name: word-count-7, params: {input_bytes: 14000000, workers: 2}, env: {BYTES: "14000000", WORKERS: "2"}}
  - {name: word-count-8, params: {input_bytes: 21000000, workers: 8}, env: {BYTES: "21000000", WORKERS: "8"}}
  - {name: word-count-9, params: {input_bytes: 33000000, workers: 2}, env: {BYTES: "33000000", WORKERS: "2"}}
  - {name: word-count-10, params: {input_bytes: 52000000, workers: 2}, env: {BYTES: "52000000", WORKERS: "2"}}
  - {name: word-count-11, params: {input_bytes: 80000000, workers: 1}, env: {BYTES: "80000000", WORKERS: "1"}}
