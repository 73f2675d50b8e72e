# A morning on a small cluster:
#   weft run examples/jobs.yaml --hosts 12 --policy gadget,gadget-sticky,fifo --panel patch-panel
weft: 1
jobs:
  - {id: bert, model: bert-large, arrival: 0s, workers: 4, iterations: 20000}
  - {id: resnet, model: resnet50, arrival: 2min, min_workers: 2, max_workers: 8, iterations: 60000}
  - {id: gpt, model: gpt2-xl, arrival: 5min, min_workers: 4, max_workers: 8, iterations: 1500, pp: 4}
  - {id: vgg, model: vgg16, arrival: 20min, max_workers: 6, duration: 45min}
  - id: urgent
    model: bert-base
    arrival: 30min
    workers: 4
    iterations: 5000
    utility: {kind: linear, weight: 10}
  - {id: probe, model: resnet18, arrival: 40min, workers: 1, iterations: 3000}
