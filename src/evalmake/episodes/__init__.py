"""Episodes: a model takes many steps, with tools or with a simulated user.

`runner` plays a dataset's episodes, `agent` is the loop of one, and `log` keeps its steps in the store.
"""
