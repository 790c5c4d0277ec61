# Zstandard compresses a file of random lines. Debian packages: zstd.
defaults:
  image: zstd
  category: big-data
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - sh
    - -ec
    - |
      base64 /dev/urandom | head -c "$BYTES" >input
      zstd -q -6 -T"$WORKERS" --rm input -o output
      rm output

tasks:
  - {name: zstd-1, params: {input_bytes: 2000000, workers: 4}, env: {BYTES: "2000000", WORKERS: "4"}}
  - {name: zstd-2, params: {input_bytes: 3200000, workers: 2}, env: {BYTES: "3200000", WORKERS: "2"}}
  - {name: zstd-3, params: {input_bytes: 5300000, workers: 1}, env: {BYTES: "5300000", WORKERS: "1"}}
  - {name: zstd-4, params: {input_bytes: 8500000, workers: 8}, env: {BYTES: "8500000", WORKERS: "8"}}
  - {name: zstd-5, params: {input_bytes: 14000000, workers: 4}, env: {BYTES: "14000000", WORKERS: "4"}}
  - {name: zstd-6, params: {input_bytes: 22000000, workers: 4}, env: {BYTES: "22000000", WORKERS: "4"}}
  - {name: zstd-7, params: {input_bytes: 36000000, workers: 2}, env: {BYTES: "36000000", WORKERS: "2"}}
  - {name: zstd-8, params: {input_bytes: 59000000, workers: 2}, env: {BYTES: "59000000", WORKERS: "2"}}
  - {name: zstd-9, params: {input_bytes: 95000000, workers: 1}, env: {BYTES: "95000000", WORKERS: "1"}}
  - {name: zstd-10, params: {input_bytes: 150000000, workers: 8}, env: {BYTES: "150000000", WORKERS: "8"}}
  - {name: zstd-11, params: {input_bytes: 250000000, workers: 1}, env: {BYTES: "250000000", WORKERS: "1"}}
