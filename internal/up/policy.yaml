# The policy of `irca up`. It is written once and then is yours: edit it here, or
# copy it and pass --policy. An edit is in force within a second.
#
# Each server is a node, and your MCP client is the node "client". Every call counts
# as a write, so it is recorded first and runs at most once. A server's first tools
# are pinned: one that is added or changed later is hidden until you accept it.
trust_domain: irca.local
nodes:
  "*":
    channels: [local]
  irca:                                 # tells your client of hidden tools
    updates: auto
  # files:
  #   updates: auto                     # accept whatever this server becomes
  #   tools:
  #     "read_*": {effect: read}        # quicker, and no result is kept
  #     "delete_*": {channels: [off]}   # the client has no such channel, so these are gone
