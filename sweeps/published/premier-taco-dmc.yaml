description: >-
  Premier-TACO's few-shot table on DMC. The paper gives shares of its experts' returns; the experts
  here are in the report too. ResNet-50 and DINOv2 stand in for the paper's PVR, MVP, R3M and VC-1.
stages:
  teachers:
    tasks: set:dmc-pretrain
    settings: {preset: paper, replay.capacity: 500k}  # The last 1,000 episodes.
  replays: {command: export, tasks: set:dmc-pretrain, settings: {source: $teachers}}
  encoders:
    command: pretrain
    settings: {preset: paper, data: $replays}
    methods:
      premier-taco: {objective: premier-taco}
      taco: {objective: taco}
      td3bc: {objective: td3bc}
      inverse-dynamics: {objective: inverse-dynamics}
      curl: {objective: curl}
      atc: {objective: atc}
      spr: {objective: spr}
  experts:
    tasks: set:dmc-unseen-task set:dmc-unseen-body
    settings: {preset: paper}
  demos:
    command: collect
    tasks: set:dmc-unseen-task set:dmc-unseen-body
    settings: {policy: $experts, episodes: 100}
  few-shot:
    command: imitate
    tasks: set:dmc-unseen-task set:dmc-unseen-body
    seeds: [1, 2, 3, 4]
    settings: {preset: paper, data: $demos, demos: 20}
    by_task:
      dmc:humanoid_walk: {demos: 100}
      dmc:dog_trot: {demos: 100}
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
