"""A fleet on NATS JetStream: gateways take clients' requests, and workers own the models.

    gateway -> proxy -> router -> sessions ~ NATS ~ worker -> shard -> the service's dispatcher
                                                                       `-> storage -> wal, objects

A model's name picks its shard (`layout`). Each shard has one owner, which runs the same dispatcher
as a single node, over a replicated stream and an object store in place of a folder. `membership`
assigns the shards and holds their leases, and `wal` fences off every earlier owner.
"""
