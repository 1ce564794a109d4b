description: >-
  Premier-TACO against pretrained vision models on Meta-World, from the camera of pretraining and
  from one that it never saw. ResNet-50 and DINOv2 stand in for the paper's PVR, MVP, R3M and VC-1.
  The pretraining tasks and the new camera are our choice.
stages:
  noisy:
    command: collect
    tasks: set:metaworld-pretrain
    cpus: 8
    settings: {preset: paper, policy: scripted, noise: 0.3, episodes: 1000}
  encoder:
    command: pretrain
    settings: {preset: paper, data: $noisy, objective: premier-taco}
  demos:
    command: collect
    tasks: set:metaworld-unseen
    settings: {preset: paper, policy: scripted, episodes: 20}
    methods:
      same-view:
      new-view: {env.cameras: corner3}
  same-view:
    command: imitate
    tasks: set:metaworld-unseen
    seeds: [1, 2, 3, 4]
    settings: {preset: paper, data: $demos/same-view, demos: 5}
    methods:
      premier-taco: {encoder: $encoder}
      scratch:
      resnet-frozen: {agent: {encoder: "transformers:microsoft/resnet-50", encoder_mode: frozen}}
      resnet-tuned: {agent.encoder: "transformers:microsoft/resnet-50"}
      dinov2-frozen: {agent: {encoder: "transformers:facebook/dinov2-small", encoder_mode: frozen}}
      dinov2-tuned: {agent.encoder: "transformers:facebook/dinov2-small"}
  new-view:
    command: imitate
    tasks: set:metaworld-unseen
    seeds: [1, 2, 3, 4]
    settings: {preset: paper, data: $demos/new-view, demos: 5}
    methods:
      premier-taco: {encoder: $encoder}
      scratch:
      dinov2-frozen: {agent: {encoder: "transformers:facebook/dinov2-small", encoder_mode: frozen}}
