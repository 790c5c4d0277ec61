# pgbench's bank on a new PostgreSQL cluster, through a Unix socket. A unit of scale
# is about 16 MB. Debian packages: postgresql.
defaults:
  image: postgresql
  category: transactional
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - sh
    - -ec
    - |
      PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
      export PGDATA="$HOME/data" PGHOST="$TMPDIR" PGDATABASE=postgres
      initdb --no-sync --no-locale --auth=peer >/dev/null
      postgres -c listen_addresses= -k "$PGHOST" &
      until pg_isready -q; do kill -0 $!; sleep 0.02; done
      pgbench -q -i -I dtGp -s "$SCALE"
      pgbench -n -c "$CLIENTS" -t $((320 / CLIENTS))
      kill -QUIT $!; wait $! || true
      rm -r "$PGDATA"

tasks:
  - {name: postgresql-1, params: {database_bytes: 16000000, clients: 1}, env: {SCALE: "1", CLIENTS: "1"}}
  - {name: postgresql-2, params: {database_bytes: 16000000, clients: 8}, env: {SCALE: "1", CLIENTS: "8"}}
  - {name: postgresql-3, params: {database_bytes: 16000000, clients: 8}, env: {SCALE: "1", CLIENTS: "8"}}
  - {name: postgresql-4, params: {database_bytes: 16000000, clients: 32}, env: {SCALE: "1", CLIENTS: "32"}}
  - {name: postgresql-5, params: {database_bytes: 32000000, clients: 1}, env: {SCALE: "2", CLIENTS: "1"}}
  - {name: postgresql-6, params: {database_bytes: 32000000, clients: 64}, env: {SCALE: "2", CLIENTS: "64"}}
  - {name: postgresql-7, params: {database_bytes: 32000000, clients: 16}, env: {SCALE: "2", CLIENTS: "16"}}
  - {name: postgresql-8, params: {database_bytes: 48000000, clients: 32}, env: {SCALE: "3", CLIENTS: "32"}}
  - {name: postgresql-9, params: {database_bytes: 48000000, clients: 64}, env: {SCALE: "3", CLIENTS: "64"}}
  - {name: postgresql-10, params: {database_bytes: 64000000, clients: 4}, env: {SCALE: "4", CLIENTS: "4"}}
  - {name: postgresql-11, params: {database_bytes: 80000000, clients: 1}, env: {SCALE: "5", CLIENTS: "1"}}
  - {name: postgresql-12, params: {database_bytes: 96000000, clients: 4}, env: {SCALE: "6", CLIENTS: "4"}}
  - {name: postgresql-13, params: {database_bytes: 128000000, clients: 4}, env: {SCALE: "8", CLIENTS: "4"}}
  - {name: postgresql-14, params: {database_bytes: 160000000, clients: 16}, env: {SCALE: "10", CLIENTS: "16"}}
