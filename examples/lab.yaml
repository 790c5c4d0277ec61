# Three routers in a row, which find each other by OSPF. It needs the router driver; see docs/routers.md.
tasks:
  - name: ospf-lab
    kind: router
    image: frr
    category: scientific
    lease: 2h
    lab:
      routers: [{name: r1}, {name: r2}, {name: r3}]
      links: [{from: r1, to: r2}, {from: r2, to: r3}]
