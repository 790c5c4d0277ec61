# The solver's ways to build and to improve a schedule, and the weights of its score.
#   snug simulate heuristics.yaml --compare
hosts:
  - {name: frugal, count: 4, capacity: {cpu: 1}, power: [0, 40], labels: {class: frugal}}
  - {name: hungry, count: 4, capacity: {cpu: 1}, power: [0, 200], labels: {class: hungry}}
vms:
  - {name: fast, count: 4, demand: {cpu: 1}, speed: 2500, requires: {class: hungry}}
  - {name: slow, count: 4, demand: {cpu: 1}, speed: 1000, requires: {class: frugal}}
workload:
  tasks:
    - {name: task, count: 40, length: [10000, 400000]}
simulation:
  policy: none
  scheduler: search
compare:
  first fit: {scheduler: {construction: first-fit, improvement: none}}
  weakest fit: {scheduler: {construction: weakest-fit, improvement: none}}
  cheapest insertion: {scheduler: {construction: cheapest-insertion, improvement: none}}
  hill climbing: {scheduler: {construction: first-fit, improvement: hill-climbing}}
  tabu search: {scheduler: {construction: first-fit, improvement: tabu}}
  late acceptance: {scheduler: {construction: first-fit, improvement: late-acceptance}}
  default: {}
  speed 1, energy 6: {scheduler: {weights: {makespan: 1, energy: 6}}}
  energy alone: {scheduler: {weights: {energy: 1}}}
