"""Compile every kernel and build every word table, so that the first real start is quick."""

import copy
import time

from phrasetide import Extractor, Miner

miner = Miner(window="3h")
start = time.time() - 4 * 3600
for minute in range(240):
    story = "tidal lagoon" if minute > 200 else "heat pump"
    miner.add(
        {"text": f"{minute} notes on the {story} and 固态电池 in part {minute}", "time": start + 60 * minute}
    )
    if minute % 40 == 39:
        miner.snapshot()
miner.explain("tidal lagoon")
miner.tag("a heat pump")
miner.transform("a heat pump")
for method in ("auto", "take", "stat-textrank"):
    Extractor(method).extract(["The heat pump is a heat pump.", "固态电池的成本"])

copy.deepcopy(miner).engine.settled_window().sweep()  # as a checkpoint and a restart do
