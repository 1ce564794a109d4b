"""The built-in agents. Of those that fit a command and a task, the first is the default."""

from typing import TYPE_CHECKING

from paceline_base.registry import Entry, Registry
from paceline_learner.agents import config
from paceline_learner.agents.imitation import config as imitation
from paceline_learner.config import AgentConfig
from paceline_replay.spec import EnvSpec

if TYPE_CHECKING:  # It loads torch.
    from paceline_learner.policy import Policy

AGENTS = Registry(
    "agent",
    "paceline_learner.agents.base:Agent",
    {
        "none": Entry("paceline_learner.agents.no_agent:NoAgent", config.NoAgentConfig),
        "drqv2": Entry("paceline_learner.agents.drqv2:DrQV2", config.DrQV2Config, near_names="drq"),
        "rainbow": Entry(
            "paceline_learner.agents.rainbow:Rainbow",
            config.RainbowConfig,
            near_names="dqn c51 der apex",
        ),
        "drm": Entry("paceline_learner.agents.drm:Drm", config.DrmConfig),
        "spr": Entry("paceline_learner.agents.spr:Spr", config.SprConfig),
        "bbf": Entry("paceline_learner.agents.bbf:Bbf", config.BbfConfig, near_names="sr-spr"),
        "mrq": Entry("paceline_learner.agents.mrq:Mrq", config.MrqConfig, near_names="dr.q td7"),
        "btr": Entry(
            "paceline_learner.agents.btr:Btr", config.BtrConfig, near_names="iqn munchausen"
        ),
        "r2d2": Entry("paceline_learner.agents.r2d2:R2d2", config.R2d2Config, near_names="drqn"),
        "sac": Entry("paceline_learner.agents.sac:Sac", config.SacConfig),
        "td3bc": Entry("paceline_learner.agents.offline:Td3Bc", config.Td3BcConfig),
        "cql": Entry("paceline_learner.agents.offline:Cql", config.CqlConfig),
        "iql": Entry("paceline_learner.agents.offline:Iql", config.IqlConfig),
        "bc": Entry("paceline_learner.agents.cloning:Cloning", config.CloningConfig),
        "bc-transformer": Entry(
            "paceline_learner.agents.imitation.transformer_cloning:TransformerCloning",
            imitation.TransformerCloningConfig,
            near_names="resnet-t",
        ),
        "prise": Entry("paceline_learner.agents.imitation.prise:Prise", imitation.PriseConfig),
        "flare": Entry(
            "paceline_learner.agents.imitation.flare:Flare",
            imitation.FlareConfig,
            near_names="flow",
        ),
        "tracevla": Entry(
            "paceline_learner.agents.imitation.tracevla:TraceVla",
            imitation.TraceVlaConfig,
            near_names="vla",
        ),
        "dt": Entry(
            "paceline_learner.agents.decision_transformer:DecisionTransformer",
            config.DecisionTransformerConfig,
            near_names="decision-transformer",
        ),
    },
)


def make_policy(settings: AgentConfig, spec: EnvSpec) -> "Policy":
    """Builds the untrained policy of the agent that these settings name."""
    return AGENTS.load(settings.name).Policy(settings, spec)
