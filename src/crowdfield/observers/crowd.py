from crowdfield.observers.base import Model


class Crowd(Model):
    name = "crowd"
