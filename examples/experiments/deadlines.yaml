# Deadlines met: 200 tasks on three VMs of 1,000 MIPS, with deadlines uniform in 0 to 100 s.
#   snug simulate deadlines.yaml --compare --seeds 20
hosts:
  - {name: host, capacity: {cpu: 4}}
vms:
  - {name: vm, count: 3, demand: {cpu: 1}, speed: 1000}
workload:
  tasks:
    - {name: task, count: 200, length: [200, 3000], deadline: [0, 100]}
simulation:
  policy: none
  scheduler: {weights: {deadlines: 1, makespan: 0.1}} # for search and genetic
