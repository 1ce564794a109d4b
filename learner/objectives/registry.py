"""The built-in objectives."""

from learner.objectives import config
from paceline_base.registry import Entry, Registry

OBJECTIVES = Registry(
    "objective",
    "learner.objectives.base:Objective",
    {
        "none": Entry("", config.ObjectiveConfig),
        "taco": Entry("learner.objectives.taco:Taco", config.TacoConfig),
        "simtpr": Entry("learner.objectives.simtpr:SimTpr", config.SimTprConfig),
        "premier-taco": Entry(
            "learner.objectives.premier_taco:PremierTaco", config.PremierTacoConfig
        ),
        "curl": Entry("learner.objectives.curl:Curl", config.CurlConfig),
        "atc": Entry("learner.objectives.atc:Atc", config.AtcConfig),
        "spr": Entry("learner.objectives.spr:Spr", config.SprConfig),
        "driml": Entry("learner.objectives.taco:Driml", config.DrimlConfig),
        "barlow-twins": Entry(
            "learner.objectives.barlow_twins:BarlowTwins", config.BarlowTwinsConfig, "barlow"
        ),
        "inverse-dynamics": Entry(
            "learner.objectives.inverse_dynamics:InverseDynamics",
            config.InverseDynamicsConfig,
            "idm",
        ),
        "bc": Entry(
            "learner.objectives.behaviour_cloning:BehaviourCloning",
            config.ComparisonConfig,
            "behaviour-cloning behavior-cloning",
        ),
        "vae": Entry("learner.objectives.vae:Vae", config.VaeConfig),
        "rssm": Entry("learner.objectives.rssm:Rssm", config.RssmConfig),
    },
)
