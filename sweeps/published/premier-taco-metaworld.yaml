description: >-
  Premier-TACO's five-shot table on Meta-World. The ten pretraining tasks are our choice. ResNet-50
  and DINOv2 stand in for the paper's PVR, MVP, R3M and VC-1.
stages:
  noisy:
    command: collect
    tasks: set:metaworld-pretrain
    cpus: 8
    settings: {preset: paper, policy: scripted, noise: 0.3, episodes: 1000}
  encoders:
    command: pretrain
    settings: {preset: paper, data: $noisy}
    methods:
      premier-taco: {objective: premier-taco}
      taco: {objective: taco}
      td3bc: {objective: td3bc}
      inverse-dynamics: {objective: inverse-dynamics}
      curl: {objective: curl}
      atc: {objective: atc}
      spr: {objective: spr}
  demos:
    command: collect
    tasks: set:metaworld-unseen
    settings: {preset: paper, policy: scripted, episodes: 20}
  few-shot:
    command: imitate
    tasks: set:metaworld-unseen
    seeds: [1, 2, 3, 4]
    settings: {preset: paper, data: $demos, demos: 5}
    methods:
      premier-taco: {encoder: $encoders/premier-taco}
      taco: {encoder: $encoders/taco}
      td3bc: {encoder: $encoders/td3bc}
      inverse-dynamics: {encoder: $encoders/inverse-dynamics}
      curl: {encoder: $encoders/curl}
      atc: {encoder: $encoders/atc}
      spr: {encoder: $encoders/spr}
      scratch:
      resnet-frozen: {agent: {encoder: "transformers:microsoft/resnet-50", encoder_mode: frozen}}
      dinov2-frozen: {agent: {encoder: "transformers:facebook/dinov2-small", encoder_mode: frozen}}
