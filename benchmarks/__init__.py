"""One script for each question.

learning      Does each agent learn at its default settings?
defaults      Do the defaults learn tasks that nobody tuned them for, in any units?
atari         How well does it play Atari, and how soon?
atari100k     How does an agent, ours or yours, score on Atari 100k?
offline       How well do the offline agents learn from logged data?
goals         What does hindsight gain where the reward is sparse?
suite         How quick is it beside other libraries, and what do threads and processes gain?
first_result  How long does a newcomer wait, from launch to a score?
accelerator   How does it do on a GPU?
latency       How long does one action take, from the actor and from an ONNX file?
book          Why does each idea of docs/book matter?
"""
