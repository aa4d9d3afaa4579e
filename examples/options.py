"""The command-line options that the examples share, and the steps that follow from them."""

import sys
from pathlib import Path

import roe


def add_encoder_options(parser):
    """Add the options that choose an encoder, and where it keeps embeddings."""
    group = parser.add_argument_group("for recordings")
    group.add_argument(
        "--encoder",
        help="ge2e (the default), rawnet3, onnx (WeSpeaker's ResNet34-LM), an .onnx file or hub id",
    )
    group.add_argument("--checkpoint", help="the encoder's weights, if they are in a file")
    group.add_argument("--front-end", help="wespeaker or 3d-speaker, if an ONNX file does not say")
    group.add_argument("--device", default="cpu")
    group.add_argument(
        "--cache", metavar="FOLDER", help="keep unprotected embeddings there, so that a run resumes"
    )


def add_data_options(parser):
    """Add the options that choose embeddings, or a folder of recordings to embed."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--embeddings", metavar="FILE")
    source.add_argument("--folder", metavar="ROOT", help="with a subfolder for each speaker")
    add_encoder_options(parser)
    return source


def load_encoder(args):
    """Return the encoder that the options name."""
    kind = {None: roe.GE2E, "ge2e": roe.GE2E, "rawnet3": roe.RawNet3}.get(args.encoder)
    if kind:
        return kind.from_pretrained(args.checkpoint, device=args.device)
    model = args.checkpoint if args.encoder == "onnx" else args.encoder
    return roe.OnnxEncoder.from_pretrained(model, front_end=args.front_end, device=args.device)


def load_corpus(root):
    """Return the recordings of LibriSpeech, or of a folder with a subfolder for each speaker."""
    first = next(Path(root).glob("**/*.flac"), Path())
    is_librispeech = first.stem.split("-")[:-1] == [first.parent.parent.name, first.parent.name]
    return roe.datasets.librispeech(root) if is_librispeech else roe.datasets.folder(root)


def embed(corpus, args, **more):
    """Embed a corpus as the options say."""
    return roe.datasets.embed(corpus, load_encoder(args), cache=args.cache or False, **more)


def load_data(args):
    """Return the embeddings that the options name: by default, the built-in ones from CAM++."""
    if args.folder:
        return embed(load_corpus(args.folder), args)
    if args.encoder or args.checkpoint:
        sys.exit("An encoder needs recordings, such as --folder ROOT.")
    if args.embeddings:
        return roe.datasets.load_embeddings(args.embeddings)
    return roe.datasets.builtin("campp")


def run(main, parser):
    """Call main with the parsed options, and end with the message of any error about them."""
    try:
        main(parser.parse_args())
    except roe.RoeError as error:
        sys.exit(str(error))
