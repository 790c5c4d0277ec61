# A small cluster that has grown untidy. Try:
#   snug plan examples/cluster.yaml
#   snug plan examples/cluster.yaml --mode repair
#   snug plan examples/cluster.yaml --compare all
hosts:
  - {name: big, count: 2, type: epyc, capacity: {cpu: 64, memory: 256GiB}, power: [120, 400], labels: {rack: a}}
  - {name: mid, count: 2, type: xeon, capacity: {cpu: 32, memory: 128GiB}, power: [110, 310], labels: {rack: b}}
  - {name: gpu, type: xeon, capacity: {cpu: 32, memory: 128GiB, gpu: 2}, power: [180, 420], labels: {rack: b}}
  - {name: old, type: xeon, capacity: {cpu: 24, memory: 96GiB}, power: [140, 330], labels: {rack: b}, state: drain}

vms:
  - {name: db, demand: {cpu: 16, memory: 96GiB}, host: big-1, pinned: true, pinned_because: it has local disks}
  - {name: db-replica, demand: {cpu: 8, memory: 48GiB}, host: mid-1}
  - {name: web, count: 2, demand: {cpu: 4, memory: 8GiB}, host: big-2}
  - {name: cache, demand: {cpu: 2, memory: 24GiB}, host: big-2}
  - {name: ci, count: 2, demand: {cpu: 8, memory: 16GiB}, host: mid-2}
  - {name: wiki, demand: {cpu: 2, memory: 4GiB}, host: old}
  - {name: mail, demand: {cpu: 4, memory: 16GiB}, host: old, requires: {rack: a}}
  # New, so without a host. It needs fewer of the faster cores.
  - {name: train, demand: {cpu: 12, memory: 48GiB, gpu: 1}}
  - {name: batch, demand: {cpu: 12, memory: 16GiB}, demand_on: {epyc: {cpu: 8, memory: 16GiB}}}

rules:
  - {apart: [db, db-replica], by: rack}
  - {apart: [web-1, web-2]}
  - {together: [web-1, cache]}

limits:
  utilisation: {memory: 90%}
  moves_per_host: 2

# A move must save 8 W.
objective: {watts: 1, moves: 8}
