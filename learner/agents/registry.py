"""The built-in agents. Of those that fit a command and a task, the first is the default."""

from learner.agents import config
from learner.agents.imitation import config as imitation
from paceline_base.registry import Entry, Registry

AGENTS = Registry(
    "agent",
    "learner.agents.base:Agent",
    {
        "none": Entry("learner.agents.no_agent:NoAgent", config.NoAgentConfig),
        "drqv2": Entry("learner.agents.drqv2:DrQV2", config.DrQV2Config, near_names="drq"),
        "rainbow": Entry(
            "learner.agents.rainbow:Rainbow", config.RainbowConfig, near_names="dqn c51 der apex"
        ),
        "drm": Entry("learner.agents.drm:Drm", config.DrmConfig),
        "spr": Entry("learner.agents.spr:Spr", config.SprConfig),
        "bbf": Entry("learner.agents.bbf:Bbf", config.BbfConfig, near_names="sr-spr"),
        "td3bc": Entry("learner.agents.offline:Td3Bc", config.Td3BcConfig),
        "cql": Entry("learner.agents.offline:Cql", config.CqlConfig),
        "iql": Entry("learner.agents.offline:Iql", config.IqlConfig),
        "bc": Entry("learner.agents.cloning:Cloning", config.CloningConfig),
        "bc-transformer": Entry(
            "learner.agents.imitation.transformer_cloning:TransformerCloning",
            imitation.TransformerCloningConfig,
            near_names="resnet-t",
        ),
        "prise": Entry("learner.agents.imitation.prise:Prise", imitation.PriseConfig),
        "flare": Entry(
            "learner.agents.imitation.flare:Flare", imitation.FlareConfig, near_names="flow"
        ),
        "tracevla": Entry(
            "learner.agents.imitation.tracevla:TraceVla", imitation.TraceVlaConfig, near_names="vla"
        ),
        "dt": Entry(
            "learner.agents.decision_transformer:DecisionTransformer",
            config.DecisionTransformerConfig,
            near_names="decision-transformer",
        ),
    },
)
