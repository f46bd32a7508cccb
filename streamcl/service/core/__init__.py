"""What each request does to a model, with no socket, file, thread or clock of its own.

A request and the time go in. A reply comes out, and so do the writes that must be durable before
the reply is sent. A model is a function of its write-ahead log: `replay` rebuilds it to the bit.
"""
