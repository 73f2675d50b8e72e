weft: 1
collective: allreduce
pieces: 1
ranks:
  - rank: 0
    steps: [{reduce: 0, from: 1}, {reduce: 0, from: 2}, {send: 0, to: 1, round: 1}]
  - steps: [{send: 0, to: 0}, {receive: 0, from: 0, round: 1}, {send: 0, to: 2, lane: 1}]
  - steps: [{send: 0, to: 0}, {receive: 0, from: 1, lane: 1, round: 1}]
