# Six short jobs, for a live run on 12 hosts. The pipeline does not fit its devices, so MPress
# swaps activations from its first stages to its last, and its shard has circuits for that.
weft: 1
jobs:
  - id: pipeline
    model: gpt2-xl
    workers: 4
    iterations: 3
    pp: 4
    micro-batch-size: 2
    micro-batches: 4
    seq: 1024
  - {id: bert, model: bert-large, workers: 5, iterations: 6, bucket: 256M}
  - {id: resnet, model: resnet50, workers: 3, iterations: 12}
  - {id: gpt2, model: gpt2, arrival: 500ms, workers: 4, iterations: 6, bucket: 256M}
  - {id: vgg, model: vgg16, arrival: 1s, workers: 4, iterations: 10, bucket: 256M}
  - {id: inception, model: inception3, arrival: 1500ms, workers: 2, iterations: 10}
