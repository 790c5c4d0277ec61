# nginx serves one file to wrk for a second, on loopback. Debian packages: nginx-light, wrk.
defaults:
  image: nginx
  category: web
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - sh
    - -ec
    - |
      port=$((20000 + $$ % 10000))
      head -c "$BYTES" /dev/urandom >page
      {
        echo "pid nginx.pid; worker_processes 2; events { worker_connections 1000; } http { access_log off;"
        for kind in client_body fastcgi proxy scgi uwsgi; do echo "${kind}_temp_path $TMPDIR;"; done
        echo "server { listen 127.0.0.1:$port; root $PWD; } }"
      } >nginx.conf
      /usr/sbin/nginx -p "$PWD" -c nginx.conf -e stderr
      wrk -t 1 -c "$CLIENTS" -d 1s "http://127.0.0.1:$port/page"

tasks:
  - {name: nginx-1, params: {clients: 1, response_bytes: 20000}, env: {CLIENTS: "1", BYTES: "20000"}}
  - {name: nginx-2, params: {clients: 1, response_bytes: 200000}, env: {CLIENTS: "1", BYTES: "200000"}}
  - {name: nginx-3, params: {clients: 2, response_bytes: 2000}, env: {CLIENTS: "2", BYTES: "2000"}}
  - {name: nginx-4, params: {clients: 3, response_bytes: 2000000}, env: {CLIENTS: "3", BYTES: "2000000"}}
  - {name: nginx-5, params: {clients: 5, response_bytes: 200}, env: {CLIENTS: "5", BYTES: "200"}}
  - {name: nginx-6, params: {clients: 9, response_bytes: 200}, env: {CLIENTS: "9", BYTES: "200"}}
  - {name: nginx-7, params: {clients: 14, response_bytes: 200000}, env: {CLIENTS: "14", BYTES: "200000"}}
  - {name: nginx-8, params: {clients: 23, response_bytes: 200}, env: {CLIENTS: "23", BYTES: "200"}}
  - {name: nginx-9, params: {clients: 35, response_bytes: 20000}, env: {CLIENTS: "35", BYTES: "20000"}}
  - {name: nginx-10, params: {clients: 55, response_bytes: 20000}, env: {CLIENTS: "55", BYTES: "20000"}}
  - {name: nginx-11, params: {clients: 86, response_bytes: 2000}, env: {CLIENTS: "86", BYTES: "2000"}}
  - {name: nginx-12, params: {clients: 130, response_bytes: 2000000}, env: {CLIENTS: "130", BYTES: "2000000"}}
  - {name: nginx-13, params: {clients: 210, response_bytes: 200}, env: {CLIENTS: "210", BYTES: "200"}}
  - {name: nginx-14, params: {clients: 330, response_bytes: 200000}, env: {CLIENTS: "330", BYTES: "200000"}}
  - {name: nginx-15, params: {clients: 510, response_bytes: 2000}, env: {CLIENTS: "510", BYTES: "2000"}}
  - {name: nginx-16, params: {clients: 800, response_bytes: 2000000}, env: {CLIENTS: "800", BYTES: "2000000"}}
