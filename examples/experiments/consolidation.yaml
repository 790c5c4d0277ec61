# TASC against first-fit decreasing and snug's own policy, on VMs that come and go.
#   snug simulate consolidation.yaml --compare
hosts:
  # TASC's two-piece power curve: 1.5 + 3.9x up to a quarter load, then 2.05 + 1.8x.
  - {name: half, count: 30, capacity: {cpu: 32, memory: 128GiB}, power: &curve [150, 247.5, 295, 340, 385]}
  - {name: lean, count: 15, capacity: {cpu: 32, memory: 64GiB}, power: *curve}
  - {name: full, count: 5, capacity: {cpu: 64, memory: 256GiB}, power: *curve}
workload:
  vms:
    - name: vm
      count: 200
      sizes: [{cpu: 4, memory: 8GiB}, {cpu: 2, memory: 12GiB}, {cpu: 8, memory: 16GiB}]
      spread: 0.4
      usage: {cpu: {mean: [30, 80], daily: 0.2, noise: 0.15}}
      lifetime: 160m # 3% of the VMs are new in each round, as in the Google trace
simulation:
  duration: 6h
  migration: {bandwidth: 10Gbit}
compare:
  tasc: {policy: tasc}
  ffd: {policy: ffd}
  default: {policy: default}
