weft: 1
collective: alltoall
ranks:
  - steps: [{send: 1, to: 1}, {receive: 2, from: 1}]
  - steps: [{send: 2, to: 0}, {receive: 1, from: 0}]
