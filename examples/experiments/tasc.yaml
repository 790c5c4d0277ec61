# TASC and first-fit decreasing against the optimum, on ten running VMs and ten hosts.
#   snug plan tasc.yaml --compare tasc,ffd,snug,exact
hosts:
  # TASC's two-piece power curve, times 100: 1.5 + 3.9x up to a quarter load, then 2.05 + 1.8x.
  - {name: half, count: 6, capacity: {cpu: 32, memory: 128GiB}, power: &curve [150, 247.5, 295, 340, 385]}
  - {name: lean, count: 3, capacity: {cpu: 32, memory: 64GiB}, power: *curve}
  - {name: full, capacity: {cpu: 64, memory: 256GiB}, power: *curve}
vms:
  - {name: vm1, demand: {cpu: 6, memory: 48GiB}, host: half-1}
  - {name: vm2, demand: {cpu: 16, memory: 60GiB}, host: half-2}
  - {name: vm3, demand: {cpu: 5, memory: 28GiB}, host: half-3}
  - {name: vm4, demand: {cpu: 5, memory: 43GiB}, host: half-4}
  - {name: vm5, demand: {cpu: 16, memory: 40GiB}, host: half-5}
  - {name: vm6, demand: {cpu: 11, memory: 53GiB}, host: lean-1}
  - {name: vm7, demand: {cpu: 10, memory: 25GiB}, host: lean-2}
  - {name: vm8, demand: {cpu: 5, memory: 43GiB}, host: half-2}
  - {name: vm9, demand: {cpu: 4, memory: 36GiB}, host: half-4}
  - {name: vm10, demand: {cpu: 10, memory: 50GiB}, host: full}
objective: {watts: 1, moves: 20}
