# A two-dimensional Fourier transform, a band for each worker. Debian packages: python3-numpy.
defaults:
  image: fft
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
      with ThreadPoolExecutor(workers) as pool:
          for _ in range(2):
              grid = numpy.vstack(list(pool.map(numpy.fft.fft, numpy.array_split(grid, workers)))).T
      print(grid[0, 0])

tasks:
  - {name: fft-1, params: {input_bytes: 320000, problem_size: 200, workers: 2}, env: {ORDER: "200", WORKERS: "2"}}
  - {name: fft-2, params: {input_bytes: 583200, problem_size: 270, workers: 4}, env: {ORDER: "270", WORKERS: "4"}}
  - {name: fft-3, params: {input_bytes: 1036800, problem_size: 360, workers: 1}, env: {ORDER: "360", WORKERS: "1"}}
  - {name: fft-4, params: {input_bytes: 1920800, problem_size: 490, workers: 1}, env: {ORDER: "490", WORKERS: "1"}}
  - {name: fft-5, params: {input_bytes: 3484800, problem_size: 660, workers: 2}, env: {ORDER: "660", WORKERS: "2"}}
  - {name: fft-6, params: {input_bytes: 6336800, problem_size: 890, workers: 1}, env: {ORDER: "890", WORKERS: "1"}}
  - {name: fft-7, params: {input_bytes: 11520000, problem_size: 1200, workers: 2}, env: {ORDER: "1200", WORKERS: "2"}}
  - {name: fft-8, params: {input_bytes: 20480000, problem_size: 1600, workers: 4}, env: {ORDER: "1600", WORKERS: "4"}}
  - {name: fft-9, params: {input_bytes: 38720000, problem_size: 2200, workers: 1}, env: {ORDER: "2200", WORKERS: "1"}}
  - {name: fft-10, params: {input_bytes: 72000000, problem_size: 3000, workers: 2}, env: {ORDER: "3000", WORKERS: "2"}}
  - {name: fft-11, params: {input_bytes: 128000000, problem_size: 4000, workers: 4}, env: {ORDER: "4000", WORKERS: "4"}}
