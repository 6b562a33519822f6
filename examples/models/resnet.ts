// ResNet (He et al., 2015), with the state keys of torchvision and timm.
import { nn, type Tensor } from "tilewright";

type Images = Tensor<"f32" | "f16">;

function conv(inputs: number, outputs: number, size: number, stride = 1): nn.Conv2d {
  return new nn.Conv2d(inputs, outputs, size, { stride, padding: (size - 1) / 2, bias: false });
}

/** The shortcut of a block. It has weights only where the shape changes. */
function shortcut(inputs: number, outputs: number, stride: number): nn.Sequential {
  if (inputs === outputs && stride === 1) return new nn.Sequential();
  return new nn.Sequential(conv(inputs, outputs, 1, stride), new nn.BatchNorm2d(outputs));
}

class BasicBlock extends nn.Module {
  static expansion = 1;
  conv1: nn.Conv2d;
  bn1: nn.BatchNorm2d;
  conv2: nn.Conv2d;
  bn2: nn.BatchNorm2d;
  downsample: nn.Sequential;

  constructor(inputs: number, width: number, stride: number) {
    super();
    this.conv1 = conv(inputs, width, 3, stride);
    this.bn1 = new nn.BatchNorm2d(width);
    this.conv2 = conv(width, width, 3);
    this.bn2 = new nn.BatchNorm2d(width);
    this.downsample = shortcut(inputs, width, stride);
  }

  forward(x: Images): Images {
    const h = this.bn1.forward(this.conv1.forward(x)).relu();
    return this.bn2.forward(this.conv2.forward(h)).add(this.downsample.forward(x)).relu();
  }
}

class Bottleneck extends nn.Module {
  static expansion = 4;
  conv1: nn.Conv2d;
  bn1: nn.BatchNorm2d;
  conv2: nn.Conv2d;
  bn2: nn.BatchNorm2d;
  conv3: nn.Conv2d;
  bn3: nn.BatchNorm2d;
  downsample: nn.Sequential;

  constructor(inputs: number, width: number, stride: number) {
    super();
    this.conv1 = conv(inputs, width, 1);
    this.bn1 = new nn.BatchNorm2d(width);
    this.conv2 = conv(width, width, 3, stride);
    this.bn2 = new nn.BatchNorm2d(width);
    this.conv3 = conv(width, 4 * width, 1);
    this.bn3 = new nn.BatchNorm2d(4 * width);
    this.downsample = shortcut(inputs, 4 * width, stride);
  }

  forward(x: Images): Images {
    const narrow = this.bn1.forward(this.conv1.forward(x)).relu();
    const mixed = this.bn2.forward(this.conv2.forward(narrow)).relu();
    return this.bn3.forward(this.conv3.forward(mixed)).add(this.downsample.forward(x)).relu();
  }
}

export class ResNet extends nn.Module {
  conv1 = conv(3, 64, 7, 2);
  bn1 = new nn.BatchNorm2d(64);
  maxpool = new nn.MaxPool2d(3, { stride: 2, padding: 1 });
  layer1: nn.Sequential;
  layer2: nn.Sequential;
  layer3: nn.Sequential;
  layer4: nn.Sequential;
  avgpool = new nn.AdaptiveAvgPool2d(1);
  fc: nn.Linear;

  constructor(Block: typeof BasicBlock | typeof Bottleneck, depths: number[], classes: number) {
    super();
    let channels = 64;
    [this.layer1, this.layer2, this.layer3, this.layer4] = depths.map((depth, stage) => {
      const width = 64 << stage;
      const blocks = Array.from({ length: depth }, (_, i) => {
        const block = new Block(channels, width, stage > 0 && i === 0 ? 2 : 1);
        channels = width * Block.expansion;
        return block;
      });
      return new nn.Sequential(...blocks);
    });
    this.fc = new nn.Linear(channels, classes);
  }

  /** From images [batch, 3, height, width] to logits [batch, classes]. */
  forward(images: Images): Images {
    let x: Images = this.maxpool.forward(this.bn1.forward(this.conv1.forward(images)).relu());
    for (const layer of [this.layer1, this.layer2, this.layer3, this.layer4]) x = layer.forward(x);
    return this.fc.forward(this.avgpool.forward(x).flatten(1));
  }
}

export function resnet18(classes = 1000): ResNet {
  return new ResNet(BasicBlock, [2, 2, 2, 2], classes);
}

export function resnet50(classes = 1000): ResNet {
  return new ResNet(Bottleneck, [3, 4, 6, 3], classes);
}
