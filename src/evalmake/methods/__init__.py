"""How a sample is asked. Each file is one `method:` of the config, and holds two functions.

`check(task, where)` refuses a dataset whose keys do not fit the method.
`ask(task, sample, request, model)` sends the sample's requests, and makes a prediction from their replies.
"""
