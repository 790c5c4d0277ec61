# Restarting from nothing against restarting from a checkpoint, as hosts fail more often.
#   snug simulate recovery.yaml --compare --scheduler fcfs,round-robin,min-min,mct --seeds 20
hosts:
  - {name: host, count: 20, capacity: {cpu: 1, disk: 500GB, network: 1Gbit}, power: [100, 200]}
vms:
  - {name: vm, count: 15, demand: {cpu: 1, disk: 100GB, network: 100Mbit}, speed: 1000}
workload:
  tasks:
    - {name: task, count: 100, length: [600000, 3600000]} # 10 minutes to an hour
simulation:
  interval: 60s
  policy: none
  scheduler: mct
  power: {storage: 20, network: 10, cooling: 0.3}
  failures: {detection: 30s, restart: 30s, repair: 10m, checkpoint: {cost: 5s}}
compare:
  p=0 restart: {failures: {probability: 0}}
  p=0 checkpoint: {failures: {probability: 0, checkpoint: {every: 4m}}}
  p=0.01 restart: {failures: {probability: 0.01}}
  p=0.01 checkpoint: {failures: {probability: 0.01, checkpoint: {every: daly}}}
  p=0.02 restart: {failures: {probability: 0.02}}
  p=0.02 checkpoint: {failures: {probability: 0.02, checkpoint: {every: daly}}}
