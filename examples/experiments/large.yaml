# A day of 119,131 VMs, the number in TASC's rounds, on the commonest machines of the Google 2011 cell.
# The sizes and the usage are made up. It takes minutes.
#   snug simulate large.yaml
hosts:
  - {name: half, count: 6732, capacity: {cpu: 32, memory: 128GiB}, power: &curve [150, 247.5, 295, 340, 385]}
  - {name: lean, count: 3863, capacity: {cpu: 32, memory: 64GiB}, power: *curve}
  - {name: roomy, count: 1001, capacity: {cpu: 32, memory: 192GiB}, power: *curve}
  - {name: full, count: 795, capacity: {cpu: 64, memory: 256GiB}, power: *curve}
workload:
  vms:
    - name: vm
      count: 119131
      sizes: [{cpu: 1, memory: 3GiB}]
      spread: 0.9
      usage: {cpu: {mean: [20, 70], daily: 0.2, noise: 0.2}, memory: {mean: [50, 90], noise: 0.03}}
simulation:
  duration: 24h
  migration: {bandwidth: 10Gbit}
