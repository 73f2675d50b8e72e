weft: 1
jobs:
  - &a {id: a, command: [./train, --lr, "0.1"], workers: 2, duration: 1h}
  - {<<: *a, id: b, utility: {kind: sigmoid, steepness: 0.1, midpoint: 500}}
