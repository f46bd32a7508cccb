"""The torch path: any network, sampled weights, mini-batches and any device."""
