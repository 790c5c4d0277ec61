# The tasks of deadlines.yaml under a round robin that also slices each VM's time among its tasks.
#   snug simulate time-slices.yaml --seeds 20
hosts:
  - {name: host, capacity: {cpu: 4}}
vms:
  - {name: vm, count: 3, demand: {cpu: 1}, speed: 1000, sharing: time}
workload:
  tasks:
    - {name: task, count: 200, length: [200, 3000], deadline: [0, 100]}
simulation:
  policy: none
  scheduler: round-robin
