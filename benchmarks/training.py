"""The time to train the second paper's 80-30 system, beside scikit-learn's MLPClassifier on the same rows.

luxfix runs to its own early stop. The peer has tanh, Adam and standardised inputs in
single precision. It is stopped once it gets 99% of an axis's test rows right, and only its steps are timed.
"""

import time

import numpy as np
from sklearn.neural_network import MLPClassifier

from luxfix.calibration.job import Job
from luxfix.methods.axis_nets import AxisNets, classify
from luxfix.papers.axis_nets.data import ANY_SIDE, simulate_data

TARGET, MOST_EPOCHS = 0.99, 1000


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def main():
    survey = simulate_data(quick=False)[ANY_SIDE].survey
    train, validation, test = (
        survey.extras["split"].to_numpy() == part for part in ("train", "validation", "test")
    )

    start = clocks()
    job = Job(survey.take(~test), dims=3, validation=validation[~test])
    model = AxisNets.fit(job, AxisNets.configure(paper=True))
    ours = clocks() - start
    right = np.abs(model.predict(survey.readings[test]) - survey.positions[test]) < 1e-6
    print(f"luxfix: {ours[0]:.0f} s, {ours[1]:.0f} CPU s; right per axis: {right.mean(axis=0).round(4)}")

    inputs = (
        (survey.readings - survey.readings[train].mean(axis=0)) / survey.readings[train].std(axis=0)
    ).astype("f4")
    theirs, scores = np.zeros(2), []
    for coordinates in survey.positions.T:
        classes, peer = classify(coordinates, None)[0], MLPClassifier((80, 30), "tanh", random_state=0)
        rows, labels = inputs[train], classes[train]
        for _ in range(MOST_EPOCHS):
            start = clocks()
            peer.partial_fit(rows, labels, classes=np.arange(classes.max() + 1))
            theirs += clocks() - start
            if (score := peer.score(inputs[test], classes[test])) >= TARGET:
                break
        scores.append(score)
    print(f"MLPClassifier: {theirs[0]:.0f} s, {theirs[1]:.0f} CPU s; right per axis: {np.round(scores, 4)}")
    print("luxfix takes {:.2f} of the time, and {:.2f} of the CPU time".format(*ours / theirs))


if __name__ == "__main__":
    main()
