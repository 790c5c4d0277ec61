# Makespan on VMs of unequal speed, when a few long tasks hold most of the work.
#   snug simulate makespan.yaml --compare --seeds 20
hosts:
  - {name: host, capacity: {cpu: 8}}
vms:
  - {name: slow, count: 2, demand: {cpu: 1}, speed: 500}
  - {name: medium, count: 2, demand: {cpu: 1}, speed: 1000}
  - {name: fast, count: 2, demand: {cpu: 1}, speed: 2000}
workload:
  tasks:
    - {name: short, count: 50, length: [1000, 10000]}
    - {name: long, count: 10, length: [50000, 200000]}
simulation:
  policy: none
