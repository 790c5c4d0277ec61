# Python's HTTP server, a thread for each client, answers wrk for a second on loopback.
# Debian packages: python3, wrk.
defaults:
  image: python-http
  category: web
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - /usr/bin/python3
    - -c
    - |
      import http.server, os, subprocess, threading
      size = int(os.environ["BYTES"])
      class Page(http.server.BaseHTTPRequestHandler):
          protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
          def do_GET(self):
              self.send_response_only(200)
              self.send_header("Content-Length", size)
              self.end_headers()
              self.wfile.write(b"x" * size)
      class Server(http.server.ThreadingHTTPServer):
          request_queue_size = 1000
          def handle_error(self, *_):
              pass  # wrk hangs up when its time is over
      server = Server(("127.0.0.1", 0), Page)
      threading.Thread(target=server.serve_forever, daemon=True).start()
      subprocess.run(["wrk", "-t1", "-c", os.environ["CLIENTS"], "-d1s", f"http://127.0.0.1:{server.server_port}/"], check=True)

tasks:
  - {name: python-http-1, params: {clients: 1, response_bytes: 200}, env: {CLIENTS: "1", BYTES: "200"}}
  - {name: python-http-2, params: {clients: 1, response_bytes: 2000000}, env: {CLIENTS: "1", BYTES: "2000000"}}
  - {name: python-http-3, params: {clients: 2, response_bytes: 2000}, env: {CLIENTS: "2", BYTES: "2000"}}
  - {name: python-http-4, params: {clients: 3, response_bytes: 20000}, env: {CLIENTS: "3", BYTES: "20000"}}
  - {name: python-http-5, params: {clients: 4, response_bytes: 200}, env: {CLIENTS: "4", BYTES: "200"}}
  - {name: python-http-6, params: {clients: 7, response_bytes: 200000}, env: {CLIENTS: "7", BYTES: "200000"}}
  - {name: python-http-7, params: {clients: 11, response_bytes: 200000}, env: {CLIENTS: "11", BYTES: "200000"}}
  - {name: python-http-8, params: {clients: 16, response_bytes: 2000000}, env: {CLIENTS: "16", BYTES: "2000000"}}
  - {name: python-http-9, params: {clients: 24, response_bytes: 2000000}, env: {CLIENTS: "24", BYTES: "2000000"}}
  - {name: python-http-10, params: {clients: 36, response_bytes: 200000}, env: {CLIENTS: "36", BYTES: "200000"}}
  - {name: python-http-11, params: {clients: 54, response_bytes: 200}, env: {CLIENTS: "54", BYTES: "200"}}
  - {name: python-http-12, params: {clients: 81, response_bytes: 2000}, env: {CLIENTS: "81", BYTES: "2000"}}
  - {name: python-http-13, params: {clients: 120, response_bytes: 200}, env: {CLIENTS: "120", BYTES: "200"}}
  - {name: python-http-14, params: {clients: 180, response_bytes: 20000}, env: {CLIENTS: "180", BYTES: "20000"}}
  - {name: python-http-15, params: {clients: 270, response_bytes: 2000}, env: {CLIENTS: "270", BYTES: "2000"}}
  - {name: python-http-16, params: {clients: 400, response_bytes: 20000}, env: {CLIENTS: "400", BYTES: "20000"}}
