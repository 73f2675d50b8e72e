weft: 1
hosts: 2
switches: 1
degree: 2
panel: mems-3d
switch-time: 5ms
buffer: 1M
strides: [1]
links:
  - &slow {link: h0.0 -> h1.0, rate: 10G, latency: 5us}
  - {<<: *slow, link: h1 -> h0}
  - h0 -- s0
rings: [[h0, 1]]
job: {id: 7, dilation: 2, ranks: [[h4.0, h4.1], [h5.1, h5.0]]}
