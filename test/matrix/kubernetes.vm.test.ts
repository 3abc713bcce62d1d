import { startKubernetes } from '../containers/keepers.ts';
import { containerMatrix } from './containers.ts';

containerMatrix('Kubernetes', startKubernetes);
