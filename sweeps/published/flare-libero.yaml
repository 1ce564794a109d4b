description: >-
  FLARE's comparison with its own flow policy. The paper makes it on RoboCasa and GR-1, which are no
  suites of Paceline, so this is on LIBERO-90 and no published score applies. It needs LIBERO's
  demonstrations in the working directory, as libero/libero_90.
tasks: libero:libero_90
stages:
  demos:
    command: import
    settings: {source: libero/libero_90}
  embedding:
    command: imitate
    settings: {preset: paper, data: $demos, agent: {name: flare, alignment_weight: 0}}
  policies:
    command: imitate
    seeds: [1, 2, 3]
    settings: {preset: paper, data: $demos, agent: flare, init_from: $embedding}
    methods:
      flare:
      flow: {agent.alignment_weight: 0}
