"""The stems of the figures' files, which commands check before any drawing is imported."""

CDF_NAME, MAP_NAME, SIGNALS_NAME = ACCURACY_CHARTS = "error-cdf", "error-map", "signal-maps"
PLAN_CHARTS = (
    "best-error",
    "radius",
    "one-lamp-blocked",
    "lamps-in-view",
    "received-power",
    "signal-to-noise",
    "illuminance",
)
SHARING_CHART = "shared-channels"  # in the plan of lamps that share them
