# Jacobi steps of the heat equation, a band for each worker. Debian packages: python3-numpy.
defaults:
  image: heat
  category: scientific
  resources: {cpu: 2, memory: 4GiB}
  parallel: 1
  command:
    - /usr/bin/python3
    - -c
    - |
      import os, numpy
      from concurrent.futures import ThreadPoolExecutor
      order, workers = int(os.environ["ORDER"]), int(os.environ["WORKERS"])
      grid = numpy.random.default_rng(1).random((order, order))
      def relax(band):
          for _ in range(6):
              band[1:-1, 1:-1] = (band[2:, 1:-1] + band[:-2, 1:-1] + band[1:-1, 2:] + band[1:-1, :-2]) / 4
          return band.sum()
      with ThreadPoolExecutor(workers) as pool:
          print(sum(pool.map(relax, numpy.array_split(grid, workers))))

tasks:
  - {name: heat-1, params: {input_bytes: 720000, problem_size: 300, workers: 1}, env: {ORDER: "300", WORKERS: "1"}}
  - {name: heat-2, params: {input_bytes: 1280000, problem_size: 400, workers: 2}, env: {ORDER: "400", WORKERS: "2"}}
  - {name: heat-3, params: {input_bytes: 2247200, problem_size: 530, workers: 4}, env: {ORDER: "530", WORKERS: "4"}}
  - {name: heat-4, params: {input_bytes: 3920000, problem_size: 700, workers: 2}, env: {ORDER: "700", WORKERS: "2"}}
  - {name: heat-5, params: {input_bytes: 6771200, problem_size: 920, workers: 2}, env: {ORDER: "920", WORKERS: "2"}}
  - {name: heat-6, params: {input_bytes: 11520000, problem_size: 1200, workers: 2}, env: {ORDER: "1200", WORKERS: "2"}}
  - {name: heat-7, params: {input_bytes: 20480000, problem_size: 1600, workers: 4}, env: {ORDER: "1600", WORKERS: "4"}}
  - {name: heat-8, params: {input_bytes: 35280000, problem_size: 2100, workers: 1}, env: {ORDER: "2100", WORKERS: "1"}}
  - {name: heat-9, params: {input_bytes: 62720000, problem_size: 2800, workers: 1}, env: {ORDER: "2800", WORKERS: "1"}}
  - {name: heat-10, params: {input_bytes: 115520000, problem_size: 3800, workers: 1}, env: {ORDER: "3800", WORKERS: "1"}}
  - {name: heat-11, params: {input_bytes: 200000000, problem_size: 5000, workers: 4}, env: {ORDER: "5000", WORKERS: "4"}}
