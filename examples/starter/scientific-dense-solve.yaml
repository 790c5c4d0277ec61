# LAPACK solves a dense system, once for each worker. Debian packages: python3-numpy.
defaults:
  image: dense-solve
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
      matrix = numpy.random.default_rng(1).random((order, order))
      with ThreadPoolExecutor(workers) as pool:
          print(sum(pool.map(lambda row: numpy.linalg.solve(matrix, row).sum(), matrix[:workers])))

tasks:
  - {name: dense-solve-1, params: {input_bytes: 80000, problem_size: 100, workers: 2}, env: {ORDER: "100", WORKERS: "2"}}
  - {name: dense-solve-2, params: {input_bytes: 135200, problem_size: 130, workers: 1}, env: {ORDER: "130", WORKERS: "1"}}
  - {name: dense-solve-3, params: {input_bytes: 231200, problem_size: 170, workers: 1}, env: {ORDER: "170", WORKERS: "1"}}
  - {name: dense-solve-4, params: {input_bytes: 387200, problem_size: 220, workers: 4}, env: {ORDER: "220", WORKERS: "4"}}
  - {name: dense-solve-5, params: {input_bytes: 627200, problem_size: 280, workers: 4}, env: {ORDER: "280", WORKERS: "4"}}
  - {name: dense-solve-6, params: {input_bytes: 1036800, problem_size: 360, workers: 1}, env: {ORDER: "360", WORKERS: "1"}}
  - {name: dense-solve-7, params: {input_bytes: 1767200, problem_size: 470, workers: 4}, env: {ORDER: "470", WORKERS: "4"}}
  - {name: dense-solve-8, params: {input_bytes: 2880000, problem_size: 600, workers: 2}, env: {ORDER: "600", WORKERS: "2"}}
  - {name: dense-solve-9, params: {input_bytes: 4867200, problem_size: 780, workers: 2}, env: {ORDER: "780", WORKERS: "2"}}
  - {name: dense-solve-10, params: {input_bytes: 8000000, problem_size: 1000, workers: 2}, env: {ORDER: "1000", WORKERS: "2"}}
  - {name: dense-solve-11, params: {input_bytes: 13520000, problem_size: 1300, workers: 1}, env: {ORDER: "1300", WORKERS: "1"}}
