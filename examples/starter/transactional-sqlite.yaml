# Clients update random rows of an SQLite database. Debian packages: sqlite3.
defaults:
  image: sqlite
  category: transactional
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - sh
    - -ec
    - |
      rows=$((BYTES / 500))
      sqlite3 bank.db "CREATE TABLE account(id INTEGER PRIMARY KEY, balance, filler);
        INSERT INTO account SELECT value, 0, zeroblob(490) FROM generate_series(1, $rows);
        PRAGMA journal_mode = WAL"
      yes "UPDATE account SET balance = balance + 1 WHERE id = (SELECT 1 + abs(random()) % $rows);" | head -n $((640 / CLIENTS)) >work.sql
      seq "$CLIENTS" | xargs -I{} -P "$CLIENTS" sqlite3 -bail bank.db ".timeout 60000" ".read work.sql"
      rm bank.db*

tasks:
  - {name: sqlite-1, params: {database_bytes: 1000000, clients: 16}, env: {BYTES: "1000000", CLIENTS: "16"}}
  - {name: sqlite-2, params: {database_bytes: 1400000, clients: 1}, env: {BYTES: "1400000", CLIENTS: "1"}}
  - {name: sqlite-3, params: {database_bytes: 2000000, clients: 16}, env: {BYTES: "2000000", CLIENTS: "16"}}
  - {name: sqlite-4, params: {database_bytes: 2700000, clients: 4}, env: {BYTES: "2700000", CLIENTS: "4"}}
  - {name: sqlite-5, params: {database_bytes: 3800000, clients: 2}, env: {BYTES: "3800000", CLIENTS: "2"}}
  - {name: sqlite-6, params: {database_bytes: 5400000, clients: 32}, env: {BYTES: "5400000", CLIENTS: "32"}}
  - {name: sqlite-7, params: {database_bytes: 7500000, clients: 8}, env: {BYTES: "7500000", CLIENTS: "8"}}
  - {name: sqlite-8, params: {database_bytes: 10000000, clients: 2}, env: {BYTES: "10000000", CLIENTS: "2"}}
  - {name: sqlite-9, params: {database_bytes: 15000000, clients: 4}, env: {BYTES: "15000000", CLIENTS: "4"}}
  - {name: sqlite-10, params: {database_bytes: 20000000, clients: 8}, env: {BYTES: "20000000", CLIENTS: "8"}}
  - {name: sqlite-11, params: {database_bytes: 29000000, clients: 2}, env: {BYTES: "29000000", CLIENTS: "2"}}
  - {name: sqlite-12, params: {database_bytes: 40000000, clients: 1}, env: {BYTES: "40000000", CLIENTS: "1"}}
  - {name: sqlite-13, params: {database_bytes: 56000000, clients: 32}, env: {BYTES: "56000000", CLIENTS: "32"}}
  - {name: sqlite-14, params: {database_bytes: 78000000, clients: 16}, env: {BYTES: "78000000", CLIENTS: "16"}}
  - {name: sqlite-15, params: {database_bytes: 110000000, clients: 32}, env: {BYTES: "110000000", CLIENTS: "32"}}
  - {name: sqlite-16, params: {database_bytes: 150000000, clients: 1}, env: {BYTES: "150000000", CLIENTS: "1"}}
  - {name: sqlite-17, params: {database_bytes: 210000000, clients: 8}, env: {BYTES: "210000000", CLIENTS: "8"}}
  - {name: sqlite-18, params: {database_bytes: 300000000, clients: 4}, env: {BYTES: "300000000", CLIENTS: "4"}}
