# Sorts random text of several sizes with GNU sort, which holds it all in memory.
# Watch the spec tighten as the model goes from starter to history to image.
defaults:
  image: gnu-sort
  category: big-data
  env: {LC_ALL: C}
  parallel: 2 # so that on a large machine, too, later tasks learn from earlier ones

tasks:
  - {name: sort-10mb, params: {input_bytes: 10MB}, command: [sh, -c, "base64 /dev/urandom | head -c 10000000 | sort -S 1G | cksum"]}
  - {name: sort-60mb, params: {input_bytes: 60MB}, command: [sh, -c, "base64 /dev/urandom | head -c 60000000 | sort -S 1G | cksum"]}
  - {name: sort-30mb, params: {input_bytes: 30MB}, command: [sh, -c, "base64 /dev/urandom | head -c 30000000 | sort -S 1G | cksum"]}
  - {name: sort-100mb, params: {input_bytes: 100MB}, command: [sh, -c, "base64 /dev/urandom | head -c 100000000 | sort -S 1G | cksum"]}
  - {name: sort-20mb, params: {input_bytes: 20MB}, command: [sh, -c, "base64 /dev/urandom | head -c 20000000 | sort -S 1G | cksum"]}
  - {name: sort-80mb, params: {input_bytes: 80MB}, command: [sh, -c, "base64 /dev/urandom | head -c 80000000 | sort -S 1G | cksum"]}
  - {name: sort-45mb, params: {input_bytes: 45MB}, command: [sh, -c, "base64 /dev/urandom | head -c 45000000 | sort -S 1G | cksum"]}
  - {name: sort-120mb, params: {input_bytes: 120MB}, command: [sh, -c, "base64 /dev/urandom | head -c 120000000 | sort -S 1G | cksum"]}
  - {name: sort-15mb, params: {input_bytes: 15MB}, command: [sh, -c, "base64 /dev/urandom | head -c 15000000 | sort -S 1G | cksum"]}
  - {name: sort-70mb, params: {input_bytes: 70MB}, command: [sh, -c, "base64 /dev/urandom | head -c 70000000 | sort -S 1G | cksum"]}
  - {name: sort-35mb, params: {input_bytes: 35MB}, command: [sh, -c, "base64 /dev/urandom | head -c 35000000 | sort -S 1G | cksum"]}
  - {name: sort-90mb, params: {input_bytes: 90MB}, command: [sh, -c, "base64 /dev/urandom | head -c 90000000 | sort -S 1G | cksum"]}
  - {name: sort-25mb, params: {input_bytes: 25MB}, command: [sh, -c, "base64 /dev/urandom | head -c 25000000 | sort -S 1G | cksum"]}
  - {name: sort-110mb, params: {input_bytes: 110MB}, command: [sh, -c, "base64 /dev/urandom | head -c 110000000 | sort -S 1G | cksum"]}
  - {name: sort-55mb, params: {input_bytes: 55MB}, command: [sh, -c, "base64 /dev/urandom | head -c 55000000 | sort -S 1G | cksum"]}
  - {name: sort-12mb, params: {input_bytes: 12MB}, command: [sh, -c, "base64 /dev/urandom | head -c 12000000 | sort -S 1G | cksum"]}
  - {name: sort-75mb, params: {input_bytes: 75MB}, command: [sh, -c, "base64 /dev/urandom | head -c 75000000 | sort -S 1G | cksum"]}
  - {name: sort-40mb, params: {input_bytes: 40MB}, command: [sh, -c, "base64 /dev/urandom | head -c 40000000 | sort -S 1G | cksum"]}
  - {name: sort-105mb, params: {input_bytes: 105MB}, command: [sh, -c, "base64 /dev/urandom | head -c 105000000 | sort -S 1G | cksum"]}
  - {name: sort-22mb, params: {input_bytes: 22MB}, command: [sh, -c, "base64 /dev/urandom | head -c 22000000 | sort -S 1G | cksum"]}
  - {name: sort-65mb, params: {input_bytes: 65MB}, command: [sh, -c, "base64 /dev/urandom | head -c 65000000 | sort -S 1G | cksum"]}
  - {name: sort-95mb, params: {input_bytes: 95MB}, command: [sh, -c, "base64 /dev/urandom | head -c 95000000 | sort -S 1G | cksum"]}
  - {name: sort-32mb, params: {input_bytes: 32MB}, command: [sh, -c, "base64 /dev/urandom | head -c 32000000 | sort -S 1G | cksum"]}
  - {name: sort-50mb, params: {input_bytes: 50MB}, command: [sh, -c, "base64 /dev/urandom | head -c 50000000 | sort -S 1G | cksum"]}
