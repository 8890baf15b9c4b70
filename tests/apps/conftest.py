import importlib.util

if importlib.util.find_spec("monailabel") is None:
    collect_ignore_glob = ["test_serv*.py"]
