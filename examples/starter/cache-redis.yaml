# Redis is filled, then read and written through a Unix socket. Debian packages: redis-server.
defaults:
  image: redis
  category: cache
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - sh
    - -ec
    - |
      redis-server --port 0 --unixsocket socket --save "" --enable-debug-command local --loglevel warning &
      until redis-cli -s socket ping 2>/dev/null; do kill -0 $!; sleep 0.02; done
      redis-cli -e -s socket debug populate "$ITEMS" item "$SIZE"
      redis-benchmark -s socket -q -t set,get -n 8000 -r 1000 -d "$SIZE" -c "$CLIENTS"

tasks:
  - {name: redis-1, params: {items: 1000, item_bytes: 16384, clients: 50}, env: {ITEMS: "1000", SIZE: "16384", CLIENTS: "50"}}
  - {name: redis-2, params: {items: 1600, item_bytes: 64, clients: 50}, env: {ITEMS: "1600", SIZE: "64", CLIENTS: "50"}}
  - {name: redis-3, params: {items: 2500, item_bytes: 4096, clients: 1}, env: {ITEMS: "2500", SIZE: "4096", CLIENTS: "1"}}
  - {name: redis-4, params: {items: 4000, item_bytes: 1024, clients: 50}, env: {ITEMS: "4000", SIZE: "1024", CLIENTS: "50"}}
  - {name: redis-5, params: {items: 6300, item_bytes: 16384, clients: 8}, env: {ITEMS: "6300", SIZE: "16384", CLIENTS: "8"}}
  - {name: redis-6, params: {items: 10000, item_bytes: 1024, clients: 1}, env: {ITEMS: "10000", SIZE: "1024", CLIENTS: "1"}}
  - {name: redis-7, params: {items: 16000, item_bytes: 64, clients: 8}, env: {ITEMS: "16000", SIZE: "64", CLIENTS: "8"}}
  - {name: redis-8, params: {items: 25000, item_bytes: 64, clients: 200}, env: {ITEMS: "25000", SIZE: "64", CLIENTS: "200"}}
  - {name: redis-9, params: {items: 40000, item_bytes: 256, clients: 200}, env: {ITEMS: "40000", SIZE: "256", CLIENTS: "200"}}
  - {name: redis-10, params: {items: 63000, item_bytes: 256, clients: 1}, env: {ITEMS: "63000", SIZE: "256", CLIENTS: "1"}}
  - {name: redis-11, params: {items: 100000, item_bytes: 4096, clients: 8}, env: {ITEMS: "100000", SIZE: "4096", CLIENTS: "8"}}
  - {name: redis-12, params: {items: 160000, item_bytes: 1024, clients: 50}, env: {ITEMS: "160000", SIZE: "1024", CLIENTS: "50"}}
  - {name: redis-13, params: {items: 250000, item_bytes: 1024, clients: 200}, env: {ITEMS: "250000", SIZE: "1024", CLIENTS: "200"}}
  - {name: redis-14, params: {items: 400000, item_bytes: 64, clients: 1}, env: {ITEMS: "400000", SIZE: "64", CLIENTS: "1"}}
  - {name: redis-15, params: {items: 630000, item_bytes: 256, clients: 8}, env: {ITEMS: "630000", SIZE: "256", CLIENTS: "8"}}
  - {name: redis-16, params: {items: 1000000, item_bytes: 256, clients: 200}, env: {ITEMS: "1000000", SIZE: "256", CLIENTS: "200"}}
