"""Prints its port, then serves until its input closes."""

import sys
import threading

from korvid.sim.server import Server
from korvid.sim.shop import Shop
from korvid.sim.world import World

world = World()
shop = Shop(world)
server = Server(world, shop.log)
threading.Thread(target=server.serve_forever, daemon=True).start()
threading.Thread(target=shop.live, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
