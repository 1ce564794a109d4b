"""The built-in objectives."""

from paceline_base.registry import Entry, Registry
from paceline_learner.objectives import config

OBJECTIVES = Registry(
    "objective",
    "paceline_learner.objectives.base:Objective",
    {
        "none": Entry("", config.ObjectiveConfig),
        "taco": Entry("paceline_learner.objectives.taco:Taco", config.TacoConfig),
        "simtpr": Entry("paceline_learner.objectives.simtpr:SimTpr", config.SimTprConfig),
        "premier-taco": Entry(
            "paceline_learner.objectives.premier_taco:PremierTaco", config.PremierTacoConfig
        ),
        "curl": Entry("paceline_learner.objectives.curl:Curl", config.CurlConfig),
        "atc": Entry("paceline_learner.objectives.atc:Atc", config.AtcConfig),
        "spr": Entry("paceline_learner.objectives.spr:Spr", config.SprConfig),
        "driml": Entry("paceline_learner.objectives.taco:Driml", config.DrimlConfig),
        "barlow-twins": Entry(
            "paceline_learner.objectives.barlow_twins:BarlowTwins",
            config.BarlowTwinsConfig,
            "barlow",
        ),
        "inverse-dynamics": Entry(
            "paceline_learner.objectives.inverse_dynamics:InverseDynamics",
            config.InverseDynamicsConfig,
            "idm",
        ),
        "bc": Entry(
            "paceline_learner.objectives.behaviour_cloning:BehaviourCloning",
            config.ComparisonConfig,
            "behaviour-cloning behavior-cloning",
        ),
        "td3bc": Entry(
            "paceline_learner.objectives.td3bc:Td3BcObjective", config.Td3BcObjectiveConfig
        ),
        "vae": Entry("paceline_learner.objectives.vae:Vae", config.VaeConfig),
        "rssm": Entry("paceline_learner.objectives.rssm:Rssm", config.RssmConfig),
    },
)
