description: >-
  TraceVLA's LIBERO table, with SmolVLM in place of OpenVLA-7B, so no published score applies. It
  needs LIBERO's demonstrations in the working directory, as libero/SUITE.
tasks: libero:libero_spatial libero:libero_object libero:libero_goal libero:libero_10
stages:
  demos:
    command: import
    settings: {source: "libero/{task}", env: {cameras: agentview, proprio: false}}
  policies:
    command: imitate
    seeds: [1, 2, 3]
    settings: {preset: paper, data: $demos, agent: tracevla, eval.episodes: 50}
    methods:
      tracevla:
      no-traces: {agent.traces: 0}
