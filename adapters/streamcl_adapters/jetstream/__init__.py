"""A fleet on NATS JetStream: gateways take clients' requests, and workers hold the models.

    client -> gateway -> router -> link ~ NATS ~ desk -> shard -> the service's dispatcher
                                                                    `-> store -> journal, objects

A model's name picks its shard. Each shard has one owner, which runs the same dispatcher as a single
node, over a store that is a replicated stream and an object store in place of a folder. `roster`
says who should own what, `leases` settles who does, and `journal` shuts out whoever did before.
"""
