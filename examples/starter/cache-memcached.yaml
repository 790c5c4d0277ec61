# Memcached is filled and read back through a Unix socket. Debian packages: memcached, python3.
defaults:
  image: memcached
  category: cache
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - /usr/bin/python3
    - -c
    - |
      import os, socket, subprocess, time
      items, size, clients = (int(os.environ[name]) for name in ("ITEMS", "SIZE", "CLIENTS"))
      server = subprocess.Popen(["memcached", "-s", "socket", "-m", "3000"])
      links = []
      while len(links) < clients:
          assert server.poll() is None
          link = socket.socket(socket.AF_UNIX)
          if link.connect_ex("socket") == 0:
              links.append(link.makefile("rwb"))
          else:
              time.sleep(0.02)
      for item in range(items):
          links[item % clients].write(b"set %d 0 0 %d noreply\r\n%s\r\n" % (item, size, b"x" * size))
      for item, link in enumerate(links):
          link.write(b"get %d\r\n" % item)
          link.flush()
          assert link.readline().startswith(b"VALUE")

tasks:
  - {name: memcached-1, params: {items: 1000, item_bytes: 16384, clients: 50}, env: {ITEMS: "1000", SIZE: "16384", CLIENTS: "50"}}
  - {name: memcached-2, params: {items: 1500, item_bytes: 64, clients: 200}, env: {ITEMS: "1500", SIZE: "64", CLIENTS: "200"}}
  - {name: memcached-3, params: {items: 2200, item_bytes: 4096, clients: 8}, env: {ITEMS: "2200", SIZE: "4096", CLIENTS: "8"}}
  - {name: memcached-4, params: {items: 3300, item_bytes: 256, clients: 50}, env: {ITEMS: "3300", SIZE: "256", CLIENTS: "50"}}
  - {name: memcached-5, params: {items: 4900, item_bytes: 64, clients: 1}, env: {ITEMS: "4900", SIZE: "64", CLIENTS: "1"}}
  - {name: memcached-6, params: {items: 7400, item_bytes: 64, clients: 8}, env: {ITEMS: "7400", SIZE: "64", CLIENTS: "8"}}
  - {name: memcached-7, params: {items: 11000, item_bytes: 64, clients: 200}, env: {ITEMS: "11000", SIZE: "64", CLIENTS: "200"}}
  - {name: memcached-8, params: {items: 16000, item_bytes: 1024, clients: 1}, env: {ITEMS: "16000", SIZE: "1024", CLIENTS: "1"}}
  - {name: memcached-9, params: {items: 24000, item_bytes: 16384, clients: 8}, env: {ITEMS: "24000", SIZE: "16384", CLIENTS: "8"}}
  - {name: memcached-10, params: {items: 36000, item_bytes: 256, clients: 200}, env: {ITEMS: "36000", SIZE: "256", CLIENTS: "200"}}
  - {name: memcached-11, params: {items: 54000, item_bytes: 4096, clients: 1}, env: {ITEMS: "54000", SIZE: "4096", CLIENTS: "1"}}
  - {name: memcached-12, params: {items: 81000, item_bytes: 1024, clients: 8}, env: {ITEMS: "81000", SIZE: "1024", CLIENTS: "8"}}
  - {name: memcached-13, params: {items: 120000, item_bytes: 1024, clients: 50}, env: {ITEMS: "120000", SIZE: "1024", CLIENTS: "50"}}
  - {name: memcached-14, params: {items: 180000, item_bytes: 1024, clients: 50}, env: {ITEMS: "180000", SIZE: "1024", CLIENTS: "50"}}
  - {name: memcached-15, params: {items: 270000, item_bytes: 1024, clients: 1}, env: {ITEMS: "270000", SIZE: "1024", CLIENTS: "1"}}
  - {name: memcached-16, params: {items: 400000, item_bytes: 256, clients: 200}, env: {ITEMS: "400000", SIZE: "256", CLIENTS: "200"}}
