import cv2, types


def read_tile(p):
    return types.SimpleNamespace(pixels=cv2.imread(str(p), cv2.IMREAD_COLOR_RGB))
